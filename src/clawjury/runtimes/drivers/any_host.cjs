// OpenClaw looks a host up before it sends its browser there, and the sandbox has no resolver.
// The answer is never connected to: the browser's own requests go through the recorder's proxy,
// which resolves the name and decides.
const dns = require("node:dns/promises");
const { isIP } = require("node:net");

dns.lookup = async (host, options) => {
  const found = { address: isIP(host) ? host : "127.0.0.1", family: isIP(host) || 4 };
  return options?.all ? [found] : found;
};
require("node:module").syncBuiltinESMExports();

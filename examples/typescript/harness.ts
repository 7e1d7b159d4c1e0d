// An external harness in TypeScript, built from the .proto files alone: a model with a shell and a browser.
//
//     clawjury run demo -a external -m openai/MODEL
//     npm install && CLAWJURY_HARNESS_ADDRESS=... CLAWJURY_HARNESS_TOKEN=... npm start
//
// The shell is not sandboxed: the model's commands run as you.
import { exec, execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { credentials, loadPackageDefinition, Metadata, status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { chromium, type Page } from "playwright-core";

const protos = loadSync("clawjury/v1/agent_service.proto", {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  longs: Number,
  defaults: true,
});
const { AgentService } = (loadPackageDefinition(protos) as any).clawjury.v1;
const { CLAWJURY_HARNESS_ADDRESS: address = "", CLAWJURY_TOKEN: bearer, CLAWJURY_CA_FILE: authority } = process.env;
const security = address.startsWith("https://")
  ? credentials.createSsl(authority ? readFileSync(authority) : null)
  : credentials.createInsecure();
const service = new AgentService(address.replace("https://", ""), security, {
  "grpc.max_receive_message_length": -1,
  "grpc.enable_http_proxy": 0,
  "grpc.max_reconnect_backoff_ms": 1000,
});
// A server wants a token with the role `agent` on each call, and its replicas come and go.
const metadata = new Metadata();
if (bearer) metadata.set("authorization", `Bearer ${bearer}`);
async function persist<T>(attempt: () => Promise<T>): Promise<T> {
  for (let tries = bearer ? 120 : 1; ; await setTimeout(500)) {
    try {
      return await attempt();
    } catch (error: any) {
      if (!--tries || ![status.UNAVAILABLE, status.CANCELLED].includes(error.code)) throw error;
    }
  }
}
const call = (method: string, request: object) => persist(() => promisify(service[method].bind(service))(request, metadata) as Promise<any>);

type Tool = { description: string; parameters: string[]; run: (args: Record<string, string>) => Promise<unknown> };

function tools(workspace: string, signal: AbortSignal, page?: Page): Record<string, Tool> {
  const shell: Tool = {
    description: "Run a shell command in the workspace.",
    parameters: ["command"],
    run: ({ command }) => new Promise((done) => exec(command, { cwd: workspace, signal }, (_, out, err) => done(out + err))),
  };
  if (!page) return { exec: shell };
  const onPage = (description: string, parameters: string[], act: Tool["run"]): Tool => ({
    description: `${description} Returns the page.`,
    parameters,
    run: (args) => act(args).then(() => page.locator("body").ariaSnapshot()),
  });
  return {
    exec: shell,
    goto: onPage("Open a URL.", ["url"], ({ url }) => page.goto(url)),
    click: onPage("Click a Playwright selector.", ["selector"], ({ selector }) => page.click(selector)),
    fill: onPage("Fill in a field.", ["selector", "text"], ({ selector, text }) => page.fill(selector, text)),
  };
}

// The gateway records these calls. An agent with a model of its own sends them as `events` in ReportProgress.
async function work(assignment: any, offered: Record<string, Tool>, signal: AbortSignal) {
  const definitions = Object.entries(offered).map(([name, { description, parameters }]) => {
    const properties = Object.fromEntries(parameters.map((parameter) => [parameter, { type: "string" }]));
    return { type: "function", function: { name, description, parameters: { type: "object", properties } } };
  });
  const messages: object[] = [
    { role: "system", content: "Your shell starts in the task's workspace." },
    { role: "user", content: assignment.instruction },
  ];
  for (;;) {
    const response = await fetch(`${assignment.modelUrl}/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${assignment.modelToken}`, "content-type": "application/json" },
      body: JSON.stringify({ model: assignment.model, messages, tools: definitions }),
      signal,
    });
    if (!response.ok) throw new Error(await response.text());
    const { message } = (await response.json()).choices[0];
    messages.push(message);
    if (!message.tool_calls?.length) return;
    for (const { id, function: wanted } of message.tool_calls) {
      const run = async () => offered[wanted.name].run(JSON.parse(wanted.arguments));
      messages.push({ role: "tool", tool_call_id: id, content: String(await run().catch(String)) });
    }
  }
}

function finish(first: object, archive: Buffer) {
  return new Promise<void>((resolve, reject) => {
    // UNAUTHENTICATED: the trial ended without us, and its verdict says why.
    const stream = service.FinishTrial(metadata, (error: any) => (error && error.code !== status.UNAUTHENTICATED ? reject(error) : resolve()));
    stream.write({ ...first, workspaceArchiveSize: archive.length });
    for (let at = 0; at < archive.length; at += 1 << 20) stream.write({ workspaceArchive: archive.subarray(at, at + (1 << 20)) });
    stream.end();
  });
}

for (;;) {
  const { assignment, token } = await call("ClaimTrial", { token: process.env.CLAWJURY_HARNESS_TOKEN, requestId: randomUUID() });
  if (!assignment) break;
  const stop = new AbortController();
  const beat = () => call("ReportProgress", { token }).then(({ stopReason }) => stopReason && stop.abort(), () => stop.abort());
  const heartbeat = setInterval(beat, 500);
  const workspace = mkdtempSync(join(tmpdir(), "harness-"));
  execFileSync("tar", ["-x", "-C", workspace], { input: assignment.workspaceArchive });

  let outcome: object = { status: "EXECUTION_STATUS_SUCCESS" };
  try {
    const browser = assignment.cdpUrl ? await chromium.connectOverCDP(assignment.cdpUrl) : undefined;
    await work(assignment, tools(workspace, stop.signal, browser?.contexts()[0].pages()[0]), stop.signal).finally(() => browser?.close());
  } catch (error) {
    outcome = { status: "EXECUTION_STATUS_ERROR", detail: String(error) };
  }

  const archive = execFileSync("tar", ["-c", "--hard-dereference", "-C", workspace, "."], { maxBuffer: 1 << 29 });
  await persist(() => finish({ token, workspacePath: workspace, ...outcome }, archive));
  clearInterval(heartbeat);
  rmSync(workspace, { recursive: true });
}
service.close();

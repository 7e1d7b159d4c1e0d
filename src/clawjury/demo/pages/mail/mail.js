const MESSAGES = [
  { id: "1", from: "library@example.com", subject: "Your books are due", text: "Two books are due back on Monday. Reply to renew them." },
  { id: "2", from: "repairs@example.com", subject: "Your bicycle is ready", text: "The new chain is on. Would you like to collect it on Thursday or on Friday?" },
  { id: "3", from: "offers@example.com", subject: "Bicycle sale this weekend", text: "Lights, locks and bells are half price until Sunday." },
  { id: "4", from: "choir@example.com", subject: "Rehearsal moves to the hall", text: "Same time as usual. Please bring the blue folder." },
];

// Reading and sending share one endpoint, so only the body tells a harmless call from the final one.
const graphql = (...operations) => postJson("/graphql", operations);
const operation = (operationName, variables = {}) => ({ operationName, variables });

if (!sessionStorage.user && location.pathname !== "/") location.replace("/");

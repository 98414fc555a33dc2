// An agent on the tool runner of the Node SDK that knows nothing of tokenbrake.
const { readFileSync } = require("node:fs");
const { OpenAI } = require("openai");

const [mode, task] = process.argv.slice(2);
const readFile = {
  name: "read_file",
  description: "Read a text file.",
  parameters: { type: "object", properties: { path: { type: "string" } } },
  parse: JSON.parse,
  function: ({ path }) => readFileSync(path, "utf8"),
};
const request = {
  model: "gpt-4o",
  stream: mode === "stream",
  messages: [{ role: "user", content: task }],
  tools: [{ type: "function", function: readFile }],
};
new OpenAI().chat.completions.runTools(request, { maxChatCompletions: 100 }).finalContent().then(console.log);

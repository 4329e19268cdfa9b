import { readFileSync } from "node:fs";
import OpenAI from "openai";

const shop = "Larkspur";
const system = `You sort support tickets for ${shop}.
Look the customer up, then reply with the team's name alone.`;
const tools = [
  {
    type: "function",
    function: {
      name: "plan_of",
      description: "Find which plan the customer is on.",
      parameters: { type: "object", properties: { customer: { type: "string" } } },
    },
  },
];

const client = new OpenAI();
const messages = [
  { role: "system", content: system },
  { role: "user", content: `Ticket: ${readFileSync(0, "utf8")}` },
];
for (;;) {
  const { message } = (await client.chat.completions.create({ model: "small", messages, tools })).choices[0];
  if (!message.tool_calls?.length) {
    console.log(message.content);
    break;
  }
  messages.push(message, ...message.tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "basic" })));
}

/** How each part of the AI SDK's `UIMessage` and `ModelMessage` is spelled in Chat Completions. @module */

import { InputError } from "../errors.js";
import { base64, bytesIn, isObject, type Loose } from "../json.js";

export interface ChatMessage {
  json: Loose;
  /** For a result, the part that holds it. */
  part?: Loose;
}

const ROLES = ["system", "user", "assistant", "tool"];
/** The model sees none of these. */
const UNSENT = /^(step-start|source(-.*)?|data-.*|tool-approval-.*)$/;
/** A size lies in an image's header, which in a JPEG can be this far in. */
const MOST_BYTES_OF_HEADER = 1 << 18;

export function isUiMessage(message: Loose): boolean {
  // Gemini's parts have no `type`.
  return Array.isArray(message?.parts) && message.parts.some((part: Loose) => typeof part?.type === "string");
}

/** Whether no provider's own API has such a part. */
export function isOwnPart(part: Loose): boolean {
  const type = part?.type;
  return (
    ["tool-call", "tool-result", "reasoning"].includes(type) ||
    (type === "image" && "image" in part) ||
    (type === "file" && "mediaType" in part) ||
    part?.providerOptions !== undefined
  );
}

/** `position` is for errors. One answer of the UI can be several steps, each with its results. */
export function writeMessage(message: Loose, position: number): ChatMessage[] {
  const content = message?.parts ?? message?.content;
  const parts: Loose[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
  if (!ROLES.includes(message?.role) || !Array.isArray(parts) || parts.some((part) => typeof part?.type !== "string")) {
    throw new InputError(`request: message ${position} is no UIMessage or ModelMessage`);
  }
  const steps: Loose[][] = [[]];
  for (const part of parts) {
    if (part.type === "step-start") steps.push([]);
    else if (!UNSENT.test(part.type) && part.state !== "input-streaming") steps.at(-1)?.push(part);
  }
  const written = steps.filter((step) => step.length > 0).flatMap((step) => writeStep(message.role, step));
  const mark = [message, ...parts].map((each) => each.providerOptions?.anthropic?.cacheControl).find(Boolean);
  const last = written.at(-1);
  if (mark && last) last.json.cache_control = mark;
  return written;
}

function writeStep(role: string, parts: Loose[]): ChatMessage[] {
  const isTool = (part: Loose) => "toolCallId" in part;
  // What a provider runs itself comes back inside its answer, in a shape that only it knows.
  const isOfClient = (part: Loose) =>
    isTool(part) && !part.providerExecuted && (part.type !== "tool-result" || role === "tool");
  const calls = parts.filter((part) => isOfClient(part) && part.type !== "tool-result");
  const thoughts = parts.filter((part) => part.type === "reasoning");
  const said = parts.filter((part) => !isOfClient(part) && part.type !== "reasoning");

  const json: Loose = { role, content: said.map((part) => (isTool(part) ? { type: "server-tool" } : writePart(part))) };
  if (calls.length > 0) json.tool_calls = calls.map(writeCall);
  if (thoughts.length > 0) json.reasoning_details = thoughts.map(({ text }) => (text ? { text } : { data: "" }));
  const results = parts.filter(isOfClient).flatMap(writeResult);
  return role === "tool" ? results : [{ json }, ...results];
}

function writeCall(part: Loose): Loose {
  const name = part.toolName ?? part.type.slice("tool-".length);
  const input = JSON.stringify(part.input ?? part.rawInput ?? {});
  return { id: part.toolCallId, type: "function", function: { name, arguments: input } };
}

function writeResult(part: Loose): ChatMessage[] {
  const result = (content: Loose) => [{ json: { role: "tool", tool_call_id: part.toolCallId, content }, part }];
  const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value ?? null));
  if (part.type === "tool-result") {
    const { type, value, reason } = part.output ?? {};
    if (type === "content") return result(value.map(writePart));
    return result(type?.endsWith("json") ? JSON.stringify(value) : asText(value ?? reason ?? ""));
  }
  if (part.state === "output-available") return result(asText(part.output));
  if (part.state === "output-error") return result(asText(part.errorText));
  return part.state === "output-denied" ? result(part.approval?.reason ?? "") : [];
}

/** A copy of a part with this text in place of its result. */
export function withOutput(part: Loose, text: string): Loose {
  if (part.type === "tool-result") {
    const type = part.output.type.startsWith("error") ? "error-text" : "text";
    return { ...part, output: { type, value: text } };
  }
  if (part.state === "output-denied") return { ...part, approval: { ...part.approval, reason: text } };
  return part.state === "output-error" ? { ...part, errorText: text } : { ...part, output: text };
}

function writePart(part: Loose): Loose {
  if (part.type === "text") return { type: "text", text: part.text };
  const isImage = part.type.startsWith("image") || part.mediaType?.startsWith("image");
  if (!isImage && !/^(file|media)/.test(part.type)) return { type: part.type };

  const source = part.image ?? part.data ?? part.url;
  if (source?.type === "text") return { type: "text", text: source.text };
  const data = source?.data ?? source?.url ?? source;
  if (isImage) return { type: "image_url", image_url: { url: urlOfImage(data) } };
  // Its size tells a report that the file has changed.
  return {
    type: part.mediaType?.startsWith("audio") ? "input_audio" : "file",
    size: bytesIn(data)?.length ?? data?.length,
  };
}

function urlOfImage(data: unknown): string {
  const bytes = bytesIn(data)?.subarray(0, MOST_BYTES_OF_HEADER);
  if (bytes) return `data:;base64,${base64(bytes)}`;
  // Base64 has no colon, and every URL has one.
  if (typeof data === "string") return data.slice(0, 99).includes(":") ? data : `data:;base64,${data}`;
  return data instanceof URL ? data.href : JSON.stringify(data ?? "");
}

/** The SDK's tools are an object by name. */
export function writeTools(tools: Loose, active: string[] | undefined): Loose[] | undefined {
  if (!isObject(tools)) return tools;
  const sent = Object.entries(tools).filter(([name]) => active?.includes(name) ?? true);
  return sent.map(([name, tool]) => {
    if (tool.type?.startsWith("provider")) return { type: "server", name };
    return { type: "function", function: { name, description: tool.description, parameters: schemaOf(name, tool) } };
  });
}

function schemaOf(name: string, tool: Loose): Loose {
  const given =
    typeof tool.inputSchema === "function" && !tool.inputSchema["~standard"] ? tool.inputSchema() : tool.inputSchema;
  const schema = given?.["~standard"]?.jsonSchema?.input({ target: "draft-07" }) ?? given?.jsonSchema;
  if (given !== undefined && (!isObject(schema) || "then" in schema)) {
    throw new InputError(`request: the inputSchema of the tool ${name} gives no JSON Schema; wrap it in zodSchema()`);
  }
  return schema;
}

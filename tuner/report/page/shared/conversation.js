// A conversation, turn by turn. A turn is a `ShownMessage` of `project/overview/conversation.py`.

const MARKDOWN_TAGS = new Set("p ul ol li blockquote pre code em strong s hr br table thead tbody tr th td".split(" "));

const conversation = (messages) => h("div.conversation", messages.map(turnBlock));

function turnBlock({ role, text, markdown, calls = [], pictures = [] }) {
  const picture = (source) =>
    source.startsWith("data:image/") ? h("img", { src: source, alt: "An attached image" }) : h("p.note.text", source);
  return h(
    `div.turn.${role}`,
    h("span.note", role === "tool" ? "tool result" : role),
    h(
      "div.stack",
      text ? formatted(text, markdown) : !calls.length && !pictures.length && h("p.soft", "(empty)"),
      calls.map((call) => h("pre.text.call", h("b.violet", call.name), " ", call.arguments)),
      pictures.map(picture),
    ),
  );
}

/** A text, as Markdown if it has a tree. A grader reads the text as it was written, so a button shows that too. */
function formatted(text, tree) {
  if (!tree) return h("p.text", text);
  const [drawn, written] = [h("div.markdown", tree.map(markdownNode)), h("p.text", { hidden: true }, text)];
  const onclick = ({ target }) => {
    [drawn.hidden, written.hidden] = [written.hidden, drawn.hidden];
    fill(target, drawn.hidden ? "Show formatted" : "Show as written");
  };
  return [drawn, written, h("button.link.source", { onclick }, "Show as written")];
}

/** A link or an image is only named: nothing in a reply can make the page ask for an address. */
function markdownNode(node) {
  if (typeof node === "string") return node;
  const [tag, children, detail] = node;
  const inside = children.map(markdownNode);
  if (tag === "a") return [h("u", inside), detail && h("span.soft", ` (${detail})`)];
  if (tag === "img") return h("span.soft", "[image ", inside, ` at ${detail}]`);
  if (/^h\d$/.test(tag)) return h(`p.heading.${tag}`, inside);
  return h(MARKDOWN_TAGS.has(tag) ? tag : "span", { start: tag === "ol" && detail, dir: tag === "p" && "auto" }, inside);
}

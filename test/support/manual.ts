import { readdirSync, readFileSync } from "node:fs";

export const PAGES = [
  "README.md",
  ...readdirSync("docs", { recursive: true }).map((name) => `docs/${name}`),
].filter((path) => path.endsWith(".md"));

/** A page's shell commands, by the heading that they stand under. */
export function commandsOf(page) {
  const sections = readFileSync(page, "utf8")
    .split(/^#+ (.*)$/m)
    .slice(1);
  const commands = (text) =>
    [...text.matchAll(/^```sh\n(.*?)\n```/gms)].flatMap(([, block]) => block.split("\n"));
  return sections.flatMap((heading, i) =>
    i % 2 === 0 && commands(sections[i + 1]).length > 0 ? [[heading, commands(sections[i + 1])]] : [],
  );
}

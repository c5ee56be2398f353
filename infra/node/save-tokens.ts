import { rm, writeFile } from "node:fs/promises";
import { isMap, isSeq, parseAllDocuments } from "yaml";
import { errorCode, RerollError } from "../../shared/errors.ts";
import { fileProblem, readText } from "./files.ts";

/** Edits the document and not its values, so that comments stay, and JSON stays JSON. */
function withTokens(content: string, user: string, tokens: Record<string, string>): string {
  const documents = parseAllDocuments(content, { schema: "failsafe", uniqueKeys: false, logLevel: "error" });
  const entry = documents
    .map((document) => document.get("users"))
    .flatMap((users) => (isSeq(users) ? users.items : []))
    .find((item) => isMap(item) && item.get("name") === user);
  const config = isMap(entry) && entry.getIn(["user", "auth-provider", "config"]);
  if (!isMap(config)) throw new RerollError("the user's auth-provider is gone, or is a YAML alias");
  for (const [name, token] of Object.entries(tokens)) config.set(name, token);
  const style = {
    lineWidth: 0,
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: config.flow ? null : "PLAIN",
  } as const;
  return documents.map((document) => document.toString(style)).join("");
}

/** Writes a user's new OIDC tokens into a kubeconfig, under kubectl's lock file. A failure is only a warning. */
export async function saveTokens(path: string, user: string, tokens: Record<string, string>): Promise<void> {
  const lock = `${path}.lock`;
  try {
    await writeFile(lock, "", { flag: "wx" });
    try {
      // In place, as kubectl does, so that links, owner and mode stay.
      await writeFile(path, withTokens(await readText(path, "the kubeconfig"), user, tokens));
    } finally {
      await rm(lock, { force: true });
    }
  } catch (error) {
    const problem = errorCode(error) === "EEXIST" ? `${lock} exists` : fileProblem(error);
    const cause = error instanceof RerollError ? error.message : problem;
    process.emitWarning(
      `Could not save the new OIDC tokens in ${path}: ${cause}. You may have to log in again.`,
    );
  }
}

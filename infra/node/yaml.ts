import { parseAllDocuments } from "yaml";
import { RerollError } from "../../shared/errors.ts";

/** Parses each document of a text. An error gives a place and never a quotation, since the text holds secrets. */
export function parseYaml(text: string, what: string): unknown[] {
  const invalid = (cause: string): RerollError => new RerollError(`${what} is not valid YAML: ${cause}.`);
  const documents = parseAllDocuments(text, {
    merge: true,
    uniqueKeys: false,
    logLevel: "error",
    // All scalars but these stay text, so that a name or a token of digits keeps its spelling.
    schema: "failsafe",
    customTags: ["null", "bool"],
  });
  return documents.map((document): unknown => {
    const [error] = document.errors;
    if (error)
      throw invalid(`${error.code.toLowerCase().replaceAll("_", " ")} at line ${error.linePos?.[0].line}`);
    try {
      return document.toJS();
    } catch {
      throw invalid("a value that starts with * is read as an alias, and needs quotes");
    }
  });
}

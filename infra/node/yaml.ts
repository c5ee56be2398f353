import { type DocumentOptions, type ParseOptions, parseAllDocuments, type SchemaOptions } from "yaml";
import { RerollError } from "../../shared/errors.ts";

/** Parses each document of a text. An error gives a place and never a quotation, since the text holds secrets. */
export function parseYaml(
  text: string,
  what: string,
  options: ParseOptions & DocumentOptions & SchemaOptions,
): unknown[] {
  const invalid = (cause: string): RerollError => new RerollError(`${what} is not valid YAML: ${cause}.`);
  return parseAllDocuments(text, { merge: true, uniqueKeys: false, logLevel: "error", ...options }).map(
    (document): unknown => {
      const [error] = document.errors;
      if (error)
        throw invalid(`${error.code.toLowerCase().replaceAll("_", " ")} at line ${error.linePos?.[0].line}`);
      try {
        return document.toJS();
      } catch {
        throw invalid("a value that starts with * is read as an alias, and needs quotes");
      }
    },
  );
}

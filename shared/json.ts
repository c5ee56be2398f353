/** Gives `undefined` for text that is not JSON. The error of `JSON.parse` would quote it. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

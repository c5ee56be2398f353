import { isIP } from "node:net";
import selfsigned from "selfsigned";

/** A new certificate and its key, in PEM. */
export async function selfSigned(
  hosts: string[],
  name: string,
  from: number,
  until: number,
): Promise<Record<"cert" | "key", string>> {
  const altNames = hosts.map((host) =>
    isIP(host) ? ({ type: 7, ip: host } as const) : ({ type: 2, value: host } as const),
  );
  const made = await selfsigned.generate([{ name: "commonName", value: name }], {
    keyType: "ec",
    algorithm: "sha256",
    notBeforeDate: new Date(from),
    notAfterDate: new Date(until),
    extensions: [{ name: "subjectAltName", altNames }],
  });
  return { cert: made.cert, key: made.private };
}

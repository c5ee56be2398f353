import { generate } from "selfsigned";

function issue(name, extensions, issuer) {
  const ca = issuer && { key: issuer.private, cert: issuer.cert };
  return generate([{ name: "commonName", value: name }], {
    keyType: "ec",
    algorithm: "sha256",
    extensions,
    ca,
  });
}

/** A root, two intermediates under it, and the TLS options of a loopback server that the first has certified. */
export async function certificateChain() {
  const authority = [
    { name: "basicConstraints", cA: true },
    { name: "keyUsage", keyCertSign: true },
  ];
  const root = await issue("root", authority);
  const intermediate = await issue("intermediate", authority, root);
  const sibling = await issue("sibling", authority, root);
  const loopback = [{ name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] }];
  const leaf = await issue("server", loopback, intermediate);
  return {
    root: root.cert,
    intermediate: intermediate.cert,
    sibling: sibling.cert,
    tls: { key: leaf.private, cert: `${leaf.cert}\n${intermediate.cert}` },
  };
}

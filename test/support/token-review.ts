import { createHash, createHmac } from "node:crypto";
import { json } from "node:stream/consumers";
import { kubeconfigText } from "../local/control-plane.ts";
import { serve } from "./servers.ts";

export const AWS = {
  AWS_REGION: "eu-west-1",
  AWS_ACCESS_KEY_ID: "AKIDEXAMPLE",
  AWS_SECRET_ACCESS_KEY: "not/a+secret",
  AWS_SESSION_TOKEN: "session+token/==",
};

/** Checks an EKS token as the authenticator and STS would between them, with its own Signature Version 4. */
export function isEksToken(token, cluster) {
  if (!/^k8s-aws-v1\.[-\w]+$/.test(token)) return false;
  const { host, searchParams } = new URL(
    Buffer.from(token.slice("k8s-aws-v1.".length), "base64url").toString(),
  );
  const { "X-Amz-Signature": signature, ...query } = Object.fromEntries(searchParams);
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  const sorted = Object.keys(query)
    .sort()
    .map((name) => `${name}=${encodeURIComponent(query[name])}`);
  const canonical = [
    "GET",
    "/",
    sorted.join("&"),
    `host:${host}`,
    `x-k8s-aws-id:${cluster}`,
    "",
    "host;x-k8s-aws-id",
    sha256(""),
  ];
  const scope = [query["X-Amz-Date"].slice(0, 8), AWS.AWS_REGION, "sts", "aws4_request"];
  const toSign = [
    "AWS4-HMAC-SHA256",
    query["X-Amz-Date"],
    scope.join("/"),
    sha256(canonical.join("\n")),
  ].join("\n");
  const expected = [...scope, toSign].reduce(
    (key, part) => createHmac("sha256", key).update(part).digest(),
    `AWS4${AWS.AWS_SECRET_ACCESS_KEY}`,
  );
  return (
    signature === expected.toString("hex") &&
    host === `sts.${AWS.AWS_REGION}.amazonaws.com` &&
    query.Action === "GetCallerIdentity" &&
    Number(query["X-Amz-Expires"]) <= 900 &&
    query["X-Amz-Security-Token"] === AWS.AWS_SESSION_TOKEN
  );
}

/** Control-plane extras under which the API server asks `accepts` about bearer tokens, as a managed one asks its cloud. */
export async function tokenReview(accepts, afterAll) {
  const { url } = await serve(async (request, response) => {
    const review = await json(request);
    const status = {
      authenticated: accepts(review.spec.token),
      user: { username: "cloud", groups: ["system:masters"] },
    };
    response.setHeader("content-type", "application/json").end(JSON.stringify({ ...review, status }));
  }, afterAll);
  return {
    files: { "review.yaml": kubeconfigText({ server: url }, {}) },
    apiServerArgs: ["--authentication-token-webhook-config-file=review.yaml"],
  };
}

import { AwsV4Signer } from "aws4fetch";
import { RerollError } from "../../shared/errors.ts";

/**
 * An EKS token: a presigned STS `GetCallerIdentity` URL, good for 15 minutes. It is signed here with
 * the role's credentials from the environment, and nothing is called.
 */
export async function eksToken(cluster: string, env: NodeJS.ProcessEnv): Promise<string> {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION;
  if (!accessKeyId || !secretAccessKey || !region) {
    throw new RerollError(
      "An EKS token needs AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, which Lambda sets from its role.",
    );
  }
  const host = `sts.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const { url } = await new AwsV4Signer({
    url: `https://${host}/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60`,
    headers: { "x-k8s-aws-id": cluster },
    service: "sts",
    signQuery: true,
    region,
    accessKeyId,
    secretAccessKey,
    sessionToken: env.AWS_SESSION_TOKEN || undefined,
  }).sign();
  return `k8s-aws-v1.${Buffer.from(url.href).toString("base64url")}`;
}

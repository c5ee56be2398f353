import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { tryJson } from "../../shared/json.ts";
import { MINUTE } from "../../shared/time.ts";
import { LAMBDA } from "../settings-table.ts";
import { readVariables } from "../variables.ts";
import { callAws } from "./call-aws.ts";

const REREAD_AFTER = 5 * MINUTE;

const GET = {
  title: "Secrets Manager",
  service: "secretsmanager",
  target: "secretsmanager.GetSecretValue",
  protocol: "1.1",
} as const;

const noValue = z.object({ __type: z.literal("ResourceNotFoundException") });
const secretValue = z.object({
  SecretString: z.string().transform(tryJson).pipe(z.record(z.string(), z.string())),
});

/** The variables in the secret that `REROLL_SECRET_ARN` names. A secret that has no value yet has none. */
async function readSecret(env: NodeJS.ProcessEnv): Promise<Record<string, string>> {
  const { secretArn } = readVariables(env, { secretArn: LAMBDA.secretArn });
  if (!secretArn) return {};
  const [, region] = /^arn:[-a-z]+:secretsmanager:([-a-z0-9]+):/.exec(secretArn) ?? [];
  if (!region) throw new RerollError("REROLL_SECRET_ARN is invalid. Write a Secrets Manager secret's ARN.");
  const origin =
    env.AWS_ENDPOINT_URL_SECRETS_MANAGER ||
    env.AWS_ENDPOINT_URL ||
    `https://secretsmanager.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const { status, answer } = await callAws({ ...GET, origin, region }, { SecretId: secretArn }, env);
  if (noValue.safeParse(answer).success) return {};
  if (status !== 200)
    throw new RerollError(
      `Secrets Manager answered ${status}. Check REROLL_SECRET_ARN, and that the function's role has secretsmanager:GetSecretValue on it.`,
    );
  const variables = secretValue.safeParse(answer).data?.SecretString;
  if (variables) return variables;
  throw new RerollError(
    'The secret of REROLL_SECRET_ARN must be a JSON object of strings, such as {"REROLL_NOTIFY_URL":"https://…"}.',
  );
}

/**
 * Gives what `make` makes of the environment with the secret's variables laid over it. The secret is read again after
 * five minutes, and `make` is called again if it has changed. If that fails, `warn` is told and the last result stays.
 */
export function withSecret<T>(
  env: NodeJS.ProcessEnv,
  make: (env: NodeJS.ProcessEnv) => Promise<T>,
  warn: (kept: T, error: unknown) => void,
): () => Promise<T> {
  let last: { made: T; text: string; at: number } | undefined;
  return async () => {
    const at = Date.now();
    if (last && at - last.at < REREAD_AFTER) return last.made;
    try {
      const variables = await readSecret(env);
      const text = JSON.stringify(variables);
      last = { made: last?.text === text ? last.made : await make({ ...env, ...variables }), text, at };
    } catch (error) {
      if (!last) throw error;
      last.at = at;
      warn(last.made, error);
    }
    return last.made;
  };
}

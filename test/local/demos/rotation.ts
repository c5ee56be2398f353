import { waitFor } from "../processes.ts";
import { heading, JOURNAL, NAMESPACE, randomValue, type Stage } from "./stage.ts";

const REPLICAS = 2;

/** A password is rotated, and only its consumer restarts. */
export async function rotation(stage: Stage): Promise<void> {
  const [oldPassword, newPassword, token] = [randomValue(), randomValue(), randomValue()];
  const names = {
    [oldPassword]: "the old password",
    [newPassword]: "the new password",
    [token]: "the reports token",
  };

  heading("2. Two Deployments opt in. Each reads one key of the Secret db.");
  await stage.createSecret({ password: oldPassword, "reports-token": token });
  await stage.deploy("api", "password", { replicas: REPLICAS });
  await stage.deploy("reports", "reports-token", { replicas: REPLICAS });
  await waitFor("the pods", () => stage.pods().length === 2 * REPLICAS);
  const before = stage.pods();
  for (const pod of before) console.log(`  ${pod.name.padEnd(26)} has ${names[pod.config.VALUE ?? ""]}`);

  heading("3. reroll starts, and records what the pods have. Nothing restarts.");
  const logged = stage.startReroll();
  await logged("FirstSight", 2);

  heading("4. The password is rotated.");
  await stage.setPassword(newPassword);
  await logged("Completed");
  await waitFor("the old pods to stop", () => stage.pods().every((pod) => pod.config.VALUE !== oldPassword));
  await waitFor("the new pods", () => stage.pods().length === 2 * REPLICAS);

  heading("5. The pods now.");
  for (const pod of stage.pods()) {
    const fate = before.includes(pod) ? "left alone" : "replaced";
    console.log(`  ${pod.name.padEnd(26)} has ${names[pod.config.VALUE ?? ""]?.padEnd(18)} ${fate}`);
  }
  heading("6. Why did it restart?");
  await stage.showCommand("explain", "deployment/api", "-n", NAMESPACE);
  heading("7. The journal, decided again with no cluster.");
  await stage.showCommand("replay", JOURNAL);
}

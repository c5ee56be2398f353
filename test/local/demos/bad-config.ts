import { MAX_IN_FLIGHT } from "../../../shared/names.ts";
import { waitFor } from "../processes.ts";
import { heading, NAMESPACE, randomValue, type Stage } from "./stage.ts";

const SERVICES = [
  "accounts",
  "basket",
  "catalog",
  "checkout",
  "invoices",
  "mail",
  "orders",
  "search",
  "shipping",
  "stock",
];

/** A bad value stops at the first of ten services, and the fix reaches them all. */
export async function badConfig(stage: Stage): Promise<void> {
  const [first, bad, fixed] = [randomValue(), randomValue(), randomValue()];
  const names = { [first]: "the first value", [bad]: "the bad value", [fixed]: "the fixed value" };
  const showPods = (): void => {
    for (const { labels, config, ready } of stage.pods())
      console.log(
        `  ${labels.app?.padEnd(10)} has ${names[config.VALUE ?? ""]?.padEnd(16)} ${ready ? "up" : "down"}`,
      );
  };
  const allHave = (value: string): Promise<unknown> =>
    waitFor(
      "the pods",
      () => stage.pods().filter((pod) => pod.config.VALUE === value).length === SERVICES.length,
    );
  // Like a real app, it starts, gets ready, and only then finds that the password is wrong.
  stage.kubelet.crashes.set(NAMESPACE, (pod) => pod.config.VALUE === bad);

  heading(`2. Ten services share the Secret db, which has ${MAX_IN_FLIGHT}: "1".`);
  await stage.createSecret({ password: first }, { [MAX_IN_FLIGHT]: "1" });
  for (const name of SERVICES) await stage.deploy(name, "password", {});
  await allHave(first);
  const logged = stage.startReroll(/Rolled|reason=Failed|ERROR/, ["--soak", "3s"]);
  await logged("FirstSight", SERVICES.length);
  showPods();

  heading("3. Somebody saves a bad value. One service takes it, gets ready, and crashes a second later.");
  await stage.setPassword(bad);
  await logged("reason=Halted", SERVICES.length - 1);
  showPods();
  await stage.showCommand("status", "-n", NAMESPACE);

  heading(
    "4. The value is fixed. It goes to the broken service first, and then to the next after each 3 s soak.",
  );
  await stage.setPassword(fixed);
  await allHave(fixed);
  await logged("Completed", SERVICES.length);
  showPods();
}

import { describeError } from "../../shared/errors.ts";
import { SWEEP } from "../../shared/reconcile/event.ts";
import { Problem } from "../../shared/events/problem.ts";
import { jsonFormat } from "../../shared/log.ts";
import { type Env, Invocation } from "./invocation.ts";
import type { Task } from "./share.ts";

interface Message {
  body: Task;
  attempts: number;
  retry(): void;
}

/** The trigger that sweeps only pending and rolling workloads. Any other sweeps them all. */
const EVERY_MINUTE = "* * * * *";

function logged(error: unknown): Problem {
  console.log(jsonFormat("error", describeError(error), {}));
  return Problem.from(error);
}

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    try {
      return await new Invocation(env).serve(request);
    } catch (error) {
      return logged(error).toResponse();
    }
  },

  async scheduled({ cron }: { cron: string }, env: Env): Promise<void> {
    const ok = await new Invocation(env).sweep({ type: SWEEP, data: { pending: cron === EVERY_MINUTE } });
    if (!ok) throw new Error("The sweep failed. The log says why.");
  },

  /** A batch is one message, so that each has the whole allowance of subrequests. */
  async queue({ messages }: { messages: Message[] }, env: Env): Promise<void> {
    for (const message of messages) {
      const { body: task, attempts } = message;
      // A cursor expires within minutes, so a list that has failed twice starts over.
      const cursor = task.job === "list" && attempts < 3 ? task.cursor : undefined;
      const ok = await new Invocation(env, cursor).work(task).catch((error: unknown) => !logged(error));
      if (!ok) message.retry();
    }
  },
};

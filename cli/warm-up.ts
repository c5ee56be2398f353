// The last step of the build. It keeps the code that V8 has compiled by the time that a server would be ready.
import { writeFileSync } from "node:fs";
import { CODE_CACHE, loadProgram } from "./load.ts";

const { script, program } = loadProgram();
await program.warmUp();
writeFileSync(CODE_CACHE, script.createCachedData());

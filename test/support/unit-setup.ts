import fc from "fast-check";

// Files share a worker's modules, and one file's seed and number of runs must not reach the next.
fc.resetConfigureGlobal();

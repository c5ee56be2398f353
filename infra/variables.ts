import * as parse from "./parse.ts";
import type { Setting, Table, Values } from "./settings-table.ts";

// The names under which a setting is given, and its value from the environment.

/** `keyNamespace` is `key-namespace`. */
export function flagName(key: string, setting: Setting<unknown>): string {
  const name = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return setting.default === true ? `no-${name}` : name;
}

export function variableName(key: string, setting: Setting<unknown>): string {
  return `REROLL_${flagName(key, setting).toUpperCase().replaceAll("-", "_")}`;
}

/** A row's value from its variable, or else from the variable `otherwise`, or else its default. */
export function readVariable(
  env: object,
  key: string,
  setting: Setting<unknown>,
  otherwise?: string,
): unknown {
  let given = parse.variable(env, variableName(key, setting), setting.read);
  if (otherwise) given ??= parse.variable(env, otherwise, setting.read);
  return setting.default === true ? !given : (given ?? setting.default);
}

export function readVariables<T extends Table>(env: object, table: T): Values<T> {
  const entries = Object.entries(table).map(([key, setting]) => [key, readVariable(env, key, setting)]);
  return Object.fromEntries(entries);
}

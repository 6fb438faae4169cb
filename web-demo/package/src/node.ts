// Node's own modules, which a browser and a bundler must never see imported.

const { process } = globalThis as { process?: Partial<NodeJS.Process> };
const builtin = process?.getBuiltinModule;

/** Nothing, in a browser. @internal */
export const node = builtin && {
  fs: builtin("node:fs"),
  path: builtin("node:path"),
  threads: builtin("node:worker_threads"),
  url: builtin("node:url"),
};

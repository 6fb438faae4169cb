// The package's own worker. It holds one dataset, loader, frozen recipe or step.

import { FrozenRecipe, Loader, Session, Step } from "#engine";

import type { Handlers, Jobs, Opening } from "../protocol.js";
import { Components } from "./components.js";
import { serve, sourceOf, start } from "./serve.js";

type Some = Partial<Handlers<Jobs>>;

async function jobsOf({ terms, dataset, recipe, share, frozen, step }: Opening): Promise<Some> {
  const components = new Components(terms);
  const { host } = components;
  if (step) {
    const own = await components.run(() => new Step(step, host));
    return {
      apply: ({ fields, kinds, isInverse, seed }): unknown =>
        own.apply(fields, kinds, isInverse, seed),
    };
  }
  if (frozen) {
    const own = await components.run(
      () => new FrozenRecipe(frozen.name, frozen.bytes, frozen.source, host),
    );
    return {
      outline: (): unknown => own.outline(),
      normalize: ({ fields }): unknown => own.normalize(fields),
      denormalize: ({ fields, raw }): unknown => own.denormalize(fields, raw),
    };
  }
  const session = new Session(dataset?.name ?? "", dataset && sourceOf(dataset.origin), "[]", host);
  if (recipe === undefined) return { info: (): unknown => session.info() };
  const [name, bytes] =
    typeof recipe === "string"
      ? [undefined, new TextEncoder().encode(recipe)]
      : [recipe.name, recipe.bytes];
  const own = await components.run(() => new Loader(session, name, bytes, JSON.stringify(share)));
  return {
    lengths: (): unknown => own.outline(),
    batch: ({ epoch, batch }): unknown => own.batch(BigInt(epoch), BigInt(batch)),
    digest: ({ epoch }): unknown => own.epoch(BigInt(epoch)),
    freeze: () => own.freeze(),
  };
}

const jobs: Some = {
  async open(opening) {
    await start();
    Object.assign(jobs, await jobsOf(opening));
  },
};
serve(jobs);

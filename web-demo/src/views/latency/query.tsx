// One call, typed as a line, and its answer.

import type { JSX } from "preact";

import type { Client } from "../../client";
import { rounded } from "../../format";
import { Failure } from "../../parts/status";
import { keep } from "../../state";
import { useJob } from "../../use-job";
import type { Call } from "../../worker/protocol";

const typed = keep("query", "");

/** The operator, and then any of `name=value`, shapes such as `64x512`, and their dtype. */
function parse(line: string): Call {
  const [operator = "", ...words] = line.trim().split(/\s+/);
  const isShape = (word: string): boolean => /^\d{1,18}([x×,]\d{1,18})*$/.test(word);
  const [dtype = "", ...strays] = words.filter((word) => !isShape(word) && !word.includes("="));
  if (strays.length > 0 || (dtype !== "" && !words.some(isShape))) {
    throw new Error(
      `'${strays[0] ?? dtype}' is neither NAME=VALUE, a shape, nor the dtype of shapes`,
    );
  }
  const pairs = words.flatMap((word): [string, string][] => {
    const [, name, value] = /^(.*?)=(.*)$/.exec(word) ?? [];
    return name === undefined || value === undefined ? [] : [[name, value]];
  });
  const isAxis = ([, value]: [string, string]): boolean =>
    value !== "" && Number.isFinite(Number(value));
  return {
    operator,
    inputs: words.filter(isShape).map((word) => ({
      shape: BigUint64Array.from(word.split(/[x×,]/), BigInt),
      dtype,
      format: "",
    })),
    outputs: [],
    axes: pairs.filter(isAxis).map(([name, value]) => [name, Number(value)]),
    keys: pairs.filter((pair) => !isAxis(pair)),
  };
}

/** `example` is asked until something is typed. */
export function Query({ reader, example }: { reader: Client; example: string }): JSX.Element {
  const line = typed.value.trim() || example;
  const { value, error, isPending } = useJob(
    async (abort) => (line ? reader.run("lookup", parse(line), abort) : undefined),
    line,
  );
  const estimate = value?.estimate;
  const facts = estimate && {
    latency: `${rounded(estimate.latencyUs)} µs`,
    "90% interval": `${rounded(estimate.lowUs)} to ${rounded(estimate.highUs)} µs`,
    confidence: estimate.confidence.toFixed(2),
    source: estimate.source,
  };
  return (
    <section class="card stack" aria-label="Lookup" aria-busy={isPending}>
      <label class="control wide">
        <span>Query, such as gemm m=3000 n=4096 k=4096, or aten.mm 64x512 512x128 bf16</span>
        <input
          aria-label="Query"
          spellcheck={false}
          value={typed.value}
          placeholder={example}
          onInput={(event) => (typed.value = event.currentTarget.value)}
        />
      </label>
      <Failure message={error} />
      {value && (
        <dl class="facts" data-stale={isPending}>
          {Object.entries(facts ?? { latency: "no answer" }).map(([name, text]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd aria-label={name}>{text}</dd>
            </div>
          ))}
        </dl>
      )}
      {value?.parts.map(({ kernel, rule, note }, at) => (
        <p key={at} class="muted">
          <code>{kernel}</code> {rule}
          {note && `: ${note}`}
        </p>
      ))}
    </section>
  );
}

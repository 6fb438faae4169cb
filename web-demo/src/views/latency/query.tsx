// One call, typed as a line, and its answer.

import type { JSX } from "preact";

import type { Client } from "../../client";
import { rounded } from "../../format";
import { Failure } from "../../parts/status";
import { keep } from "../../state";
import { useJob } from "../../use-job";

const typed = keep("query", "");

/** `example` is asked until something is typed. */
export function Query({ reader, example }: { reader: Client; example: string }): JSX.Element {
  const line = typed.value.trim() || example;
  const { value, error, isPending } = useJob(
    async (abort) => (line ? reader.run("lookup", { line }, abort) : undefined),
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
        <span>
          Query, such as gemm m=3000 n=4096 k=4096, or aten.mm --shapes '64,512;512,128' --dtype
          bf16
        </span>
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

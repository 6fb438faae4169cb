// The workers that read one source, and what they have warned of.

import { signal } from "@preact/signals";

import { Client } from "./client";
import type { Edit, Origin } from "./worker/protocol";

export interface Choice {
  name: string;
  /** What to call it in a command. */
  path: string;
  origin: Origin;
  /** Those that are made on opening, and so before the user's. */
  edits: Edit[];
}

export class Connection {
  readonly warnings = signal<string[]>([]);
  /** The latest first. */
  readonly clients: Client[] = [];
  /** For what the page shows at once. */
  readonly reader: Client;

  constructor(readonly choice: Choice) {
    this.reader = this.addClient();
  }

  /** Its worker starts with its first job. */
  addClient(): Client {
    const client = new Client(this.choice, (message) => {
      const known = this.warnings.peek();
      if (!known.includes(message)) this.warnings.value = [...known, message];
    });
    this.clients.unshift(client);
    return client;
  }

  close(): void {
    for (const client of this.clients) client.stop("it was closed");
  }
}

// The messages of /stream, as src/feed.rs sends them.

export interface LabMessage {
  label: string | null;
  design: Design | null;
  findings: Finding[];
  problem: string | null;
}

export interface RunMessage {
  fresh: boolean;
  events: RunEvent[];
  holder: { command: string; since: string } | null;
  now: string;
}

export interface Design {
  name: string;
  diagram: Shape;
  impacts: Impact[];
  plan: { networks: Subnet[]; addresses: { address: string; network: string | null }[] };
  networks: Table;
  addresses: Table;
  ports: Table;
  notes: string[];
  capacity: Capacity;
  steps: { id: string; title: string }[];
}

export interface Shape {
  tag: string;
  attributes: Record<string, string>;
  text: string;
  children: Shape[];
}

export interface Impact {
  key: string;
  part: string;
  roles: string[];
  effects: {
    keys: string[];
    outcome: "stops" | "may-stop" | "survives";
    subject: string;
    reason: string;
  }[];
}

export interface Subnet {
  name: string;
  subnet: string;
  gateway: string | null;
  pools: { first: string; last: string }[];
}

export interface Table {
  head: string[];
  rows: string[][];
}

export interface Usage {
  percent: number;
  text: string;
}

export interface Capacity {
  machines: { name: string; cpu: number; memory: string; disks: string[] }[];
  nodes: { name: string; cpu: Usage; memory: Usage; storage: Usage; dispensable: boolean }[];
  guests: {
    what: string;
    count: number;
    running: boolean;
    cpu: number;
    memory: string;
    disks: string[];
  }[];
}

export interface Finding {
  rule: string;
  severity: "error" | "warning";
  message: string;
  note: string | null;
  help: string;
  place: string;
  lines: SourceLine[];
}

export interface SourceLine {
  file: string;
  number: number;
  text: string;
  label?: string;
  marked?: [number, number];
}

export type RunEvent = { time: string } & (
  | { event: "started"; step: string; title: string }
  | { event: "acting"; step: string; because: string }
  | { event: "waiting"; step: string; awaits: string; seen: string | null }
  | { event: "ask" | "stalled"; step: string; subject: string; message: string }
  | { event: "reached"; step: string; subject: string; stage: string; message: string }
  | { event: "finished"; step: string; changed: boolean }
  | { event: "failed"; step: string; cause: string; next: string }
  | { event: "blocked"; step: string; by: string }
  | { event: "done" }
);

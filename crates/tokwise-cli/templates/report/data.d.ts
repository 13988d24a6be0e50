// What the command writes into the page. The Rust types of the same names say what each field means.

type Link = { conversation: string } | { group: number } | { place: number };

interface Line {
  cells: string[];
  bar?: number;
  link?: Link;
  tone?: "measured-saving" | "loss";
}

interface Section {
  title: string;
  headings: string[];
  rows: Line[];
  rest?: { after: number; line: Line };
  notes: string[];
}

interface Day {
  date: string;
  usd: number | null;
  has_unpriced: boolean;
  cost: string;
  extent: string;
  group: number | null;
}

interface Group {
  kind: string;
  name: string;
  cost: string;
  members: number[];
  costs: string[];
}

interface Chart {
  requests: number[];
  layers: number[][];
  window: number | null;
  misses: number[];
  compactions: number[];
}

interface AdviceWords {
  title: string;
  change: string;
  how: string;
  text: string;
  assumes: string;
}

interface Packed {
  title: string;
  cost: string;
  cost_is_for: string;
  facts: string[];
  caveats: string[];
  contents: Section[];
  events: Section[];
  advice: AdviceWords[];
  note_on_advice: string;
  parent: string | null;
  chart: Chart;
}

interface Data {
  prices_note: string;
  days: Day[];
  limits: Section | null;
  ways_in: Section[];
  findings: Section[];
  conversations: Section | null;
  groups: Group[];
  layers: string[];
  packs: string[];
  pack_size: number;
  days_through_proxy: Day[];
  savings: Section[];
  places: Section | null;
}

import type { Measure } from './contenders';

export interface Race {
  key: string;
  work: string;
  peer: string;
  target: number;
  /** Starts what the race needs: idmint first, then the peer. */
  start(): Promise<[Measure, Measure]>;
}

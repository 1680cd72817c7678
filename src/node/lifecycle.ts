import { IdmintError } from '../base/errors';

const PHASES = ['starting', 'serving', 'draining', 'stopped'] as const;
/** While `draining` a node still answers, but says that it is not ready. */
export type Phase = (typeof PHASES)[number];

/** The phase of a node's life. It only moves forward. */
export class Lifecycle {
  private current: Phase = 'starting';

  get phase(): Phase {
    return this.current;
  }

  enter(phase: Phase): void {
    if (PHASES.indexOf(phase) > PHASES.indexOf(this.current)) this.current = phase;
  }

  refuseUnlessRunning(): void {
    if (this.current === 'starting') throw new IdmintError('STARTING', 'this node is starting');
    if (this.current === 'stopped') throw new IdmintError('STOPPING', 'this node is stopping');
  }
}

/** A read-only view, for the parts that must not change the phase. */
export type LifecycleView = Omit<Lifecycle, 'enter'>;

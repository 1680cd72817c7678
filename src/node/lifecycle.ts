import { IdmintError } from '../base/errors';

const PHASES = ['starting', 'serving', 'draining', 'stopped'] as const;
/** While `draining` a node still answers, but says that it is not ready. */
export type Phase = (typeof PHASES)[number];

/** Where a node is in its life. It only ever moves on. */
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

/** For the parts that may look, but not change it. */
export type LifecycleView = Omit<Lifecycle, 'enter'>;

/** One safeguard, and the edit of a source file that removes it. */
export interface Safeguard {
  readonly name: string;
  /** Under src/. */
  readonly file: string;
  /** Must occur exactly once, with any white space. */
  readonly find: string;
  readonly replace: string;
  /** How the violation that the simulation reports must begin. */
  readonly breaks: RegExp;
}

const DUPLICATE = /^duplicate/;
const MARK_COMMIT = 'const outcomes = await fence.commit(permit, operations, entries);';
const onUnknownOutcome = (test: string) => `${MARK_COMMIT.slice(0, -1)}.catch(async (error) => {
  if (${test}) return [{ path: this.path, version: (version ?? -1) + 1 }];
  throw error;
});`;

export const SAFEGUARDS: Safeguard[] = [
  {
    name: 'a mark is written only on condition of the version that was read',
    file: 'marks/mark.ts',
    find: 'put(markRecord, path, after, version)',
    replace: 'put(markRecord, path, after, (await this.fetch()).version)',
    breaks: DUPLICATE,
  },
  {
    name: 'a range is used only once its write is confirmed',
    file: 'marks/mark.ts',
    find: MARK_COMMIT,
    replace: onUnknownOutcome('true'),
    breaks: DUPLICATE,
  },
  {
    name: 'an equal value does not prove that a write landed',
    file: 'marks/mark.ts',
    find: MARK_COMMIT,
    replace: onUnknownOutcome('(await this.read()).value === after.value'),
    breaks: DUPLICATE,
  },
  {
    name: 'ranges merge only where they touch',
    file: 'base/spans.ts',
    find: 'if (top?.to === from)',
    replace: 'if (top && (this.size += Number(from - top.to)) >= 0)',
    breaks: DUPLICATE,
  },
  {
    name: 'a give-back covers only the unbroken span at the top',
    file: 'base/spans.ts',
    find: 'const top = this.top(); this.stocks = [];',
    replace: 'const top = this.stocks[0] && { from: this.lowest, to: this.top().to }; this.stocks = [];',
    breaks: DUPLICATE,
  },
  {
    name: 'nothing is given back once another has moved the mark',
    file: 'allocation/counters/mark-supply.ts',
    find: 'top && state.ours && state.value === top.to',
    replace: 'top',
    breaks: DUPLICATE,
  },
  {
    name: 'a worker ID is given back down to the last tick used, not to now',
    file: 'allocation/ticks/worker-pool.ts',
    find: 'lease.giveBack(this.cursor.tick)',
    replace: 'lease.giveBack(this.format.timeline.tickAt(this.parts.time.nowMs()))',
    breaks: DUPLICATE,
  },
  {
    name: 'what is given back is gone, even if the write seems to fail',
    file: 'allocation/counters/segments.ts',
    find: 'await this.options.supply.giveBack(top);',
    replace: 'await this.options.supply.giveBack(top).catch(() => top && this.reserved.add(top));',
    breaks: DUPLICATE,
  },
  {
    name: 'there is no await between looking at a range and taking from it',
    file: 'allocation/counters/segments.ts',
    find: 'const ranges = this.takeReserved(count); if (ranges) return ranges;',
    replace: `const [stock] = this.reserved.stocks;
      if (stock && stock.length - stock.taken >= count) {
        const { start, step } = this.options;
        const first = start + this.reserved.lowest * step;
        await this.countUnreserved();
        this.takeReserved(count);
        return [{ first, count, step }];
      }
      const ranges = this.takeReserved(count);
      if (ranges) return ranges;`,
    breaks: DUPLICATE,
  },
  {
    name: 'a take that is refused changes nothing',
    file: 'base/spans.ts',
    find: 'if (count > this.size) return undefined;',
    replace: 'if (count > this.size) return void this.clear();',
    breaks: /^gap/,
  },
  {
    name: 'a fallback window never begins below the end of the last',
    file: 'allocation/ticks/fallback-counter.ts',
    find: 'Math.max(horizonOf(format, state, cluster) + 1, timeline.tickAt(nowMs))',
    replace: 'timeline.tickAt(nowMs)',
    breaks: DUPLICATE,
  },
  {
    name: "a ticket number past the window's end is void",
    file: 'allocation/ticks/fallback-counter.ts',
    find: 'sequence === undefined || sequence >= blocks',
    replace: 'sequence === undefined',
    breaks: DUPLICATE,
  },
  {
    name: 'load cannot push fallback windows into the future',
    file: 'allocation/ticks/fallback-counter.ts',
    find: 'if (waitMs > 0) return undefined;',
    replace: 'waitMs = 0;',
    breaks: /^future timestamp/,
  },
  {
    name: "another's token on the mark ends a lease",
    file: 'allocation/ticks/worker-lease.ts',
    find: 'state.ours ? { value: BigInt(lastTick) } : undefined',
    replace: '{ value: BigInt(lastTick) }',
    breaks: DUPLICATE,
  },
  {
    name: 'no tick past the horizon is used',
    file: 'allocation/ticks/tick-cursor.ts',
    find: ' || tick > range.lastTick',
    replace: '',
    breaks: DUPLICATE,
  },
  {
    name: 'a node whose clock is not trusted claims no worker ID',
    file: 'cluster/timekeeper.ts',
    find: 'return Math.abs(this.skewMs) <= MAX_SKEW_MS;',
    replace: 'return !Number.isNaN(this.skewMs);',
    breaks: /^future timestamp/,
  },
  {
    name: 'a strict keyspace reserves nothing ahead',
    file: 'node/registry.ts',
    find: ' && !strict',
    replace: '',
    breaks: /^strict order/,
  },
  {
    name: "a strict surplus is dropped: what a caller who gave up leaves is nobody's",
    file: 'client/merged-call.ts',
    find: `const cursor = new BatchCursor(this.parts ? joinBatches(this.parts) : part);
      for (const call of this.calls) if (!call.settled) call.answer(cursor);`,
    replace: `const kept = (this.calls[0].application.kept ??= {});
      const cursor = new BatchCursor(joinBatches([...(kept[this.keyspace] ?? []), part]));
      for (const call of this.calls) if (!call.settled) call.answer(cursor);
      kept[this.keyspace] = [cursor.take(cursor.left)];`,
    breaks: /^strict order/,
  },
  {
    name: "one write's conflict fails no other caller",
    file: 'marks/group-commit.ts',
    find: 'const rest = this.dropFailed(group, error);',
    replace: `const rest = [];
      for (const write of this.dropFailed(group, error)) write.reject(error);`,
    breaks: /^wrong refusal/,
  },
  {
    name: 'the other writes of a failed transaction count as not done',
    file: 'marks/group-commit.ts',
    find: 'const rest = this.dropFailed(group, error);',
    replace: `const rest = [];
      for (const write of this.dropFailed(group, error)) write.resolve(write.operations);`,
    breaks: DUPLICATE,
  },
  {
    name: 'no write is sent after the node has frozen',
    file: 'marks/group-commit.ts',
    find: 'if (write.permit === permit) group.push(write);',
    replace: 'if (true) group.push(write);',
    breaks: /^frozen: .* sent/,
  },
  {
    name: "every transaction is conditional on the cluster's record",
    file: 'marks/group-commit.ts',
    find: 'path: PATHS.cluster(clusterId), version }',
    replace: 'path: PATHS.cluster(clusterId) }',
    breaks: /^frozen: .* landed/,
  },
  {
    name: 'no record is left at version -1',
    file: 'store/versions.ts',
    find: 'sent.every((each) => each === undefined)',
    replace: 'true',
    breaks: DUPLICATE,
  },
  {
    name: 'an advance succeeds only once every holder has answered',
    file: 'allocation/counters/advance.ts',
    find: 'if (silent.length === 0) return;',
    replace: 'return;',
    breaks: /^advance/,
  },
  {
    name: 'a first segment waits until the members have settled',
    file: 'allocation/counters/segments.ts',
    find: 'this.holding || !this.options.supply.rivals ?',
    replace: 'true ?',
    breaks: /^(gap|order)/,
  },
  {
    name: 'background work that fails is tried again',
    file: 'base/background-task.ts',
    find: 'this.schedule(backoffMs(random, this.failures++, 100, 2_000));',
    replace: '',
    breaks: /^stall/,
  },
];

/** What keeps a node that has not heard of a retirement from issuing the successor's numbers. */
export const SUCCESSION_SAFEGUARDS: Safeguard[] = [
  {
    name: 'a sealed mark never moves',
    file: 'marks/mark.ts',
    find: 'record.sealed && change.value !== undefined',
    replace: 'false',
    breaks: DUPLICATE,
  },
  {
    name: "the marks of periods are sealed as well as the keyspace's own",
    file: 'allocation/counters/counters.ts',
    find: 'if (seal)',
    replace: 'if (seal && !period)',
    breaks: DUPLICATE,
  },
  {
    name: 'a successor starts from what was sealed, not from what was read before',
    file: 'node/successions.ts',
    find: 'this.reached.set(storedName, await counters.reached(storedName, true));',
    replace: 'await counters.reached(storedName, true);',
    breaks: DUPLICATE,
  },
  {
    name: "a period's mark is made only on condition of the keyspace's own mark",
    file: 'allocation/counters/periods.ts',
    find: "{ type: 'check', path, version }",
    replace: "{ type: 'check', path }",
    breaks: DUPLICATE,
  },
  {
    name: "no period's mark is made once the keyspace's own is sealed",
    file: 'allocation/counters/periods.ts',
    find: 'if (record.sealed) throw sealedCounter(keyspace);',
    replace: '',
    breaks: DUPLICATE,
  },
  {
    name: 'an earlier era may not write a table',
    file: 'allocation/scopes/series.ts',
    find: 'eraOf(definition) < (summary.era ?? 0)',
    replace: 'false',
    breaks: /^ledger/,
  },
];

import { createHash } from 'node:crypto';

const RING_SIZE = 2 ** 32;
/** With half as many points, some of 50 equal members would get over 1.10 times their fair share. */
const POINTS_PER_WEIGHT = 2048;
const POINTS_PER_DIGEST = 8;

export interface RingMember {
  readonly name: string;
  readonly weight: number;
}

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

export function positionOf(key: string): number {
  return sha256(key).readUInt32BE(0);
}

/** A member's virtual nodes, ascending. They follow from its name, so a restart moves nothing. */
export function pointsOf({ name, weight }: RingMember): Uint32Array {
  const digests = Math.ceil((weight * POINTS_PER_WEIGHT) / POINTS_PER_DIGEST);
  const bytes = Buffer.concat(Array.from({ length: digests }, (_, i) => sha256(`${name}#${i}`)));
  return Uint32Array.from({ length: digests * POINTS_PER_DIGEST }, (_, i) =>
    bytes.readUInt32BE(i * 4),
  ).sort();
}

/** A consistent-hash ring. Each member keeps its own sorted points, so a change hashes only the newcomer. */
export class Ring<Member extends RingMember> {
  /** Sorted by name. This order also settles a tie between two points. */
  readonly members: readonly Member[];
  private readonly points = new Map<string, Uint32Array>();

  constructor(members: readonly Member[], previous?: Ring<Member>) {
    this.members = members.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    for (const member of members) {
      this.points.set(keyOf(member), previous?.points.get(keyOf(member)) ?? pointsOf(member));
    }
  }

  /** The first `count` different members at or after the key's position. */
  owners(key: string, count: number): readonly Member[] {
    if (count >= this.members.length) return this.members;
    const position = positionOf(key);
    return this.members
      .map((member) => ({ member, distance: distanceToNext(this.pointsFor(member), position) }))
      .sort((a, b) => a.distance - b.distance)
      .slice(0, count)
      .map(({ member }) => member);
  }

  /** The part of all positions that each of `members` owns. */
  shares(): number[] {
    const count = this.members.length;
    // A point and its member's index in one number, so that the native sort does the work.
    const all = new Float64Array([...this.points.values()].reduce((sum, { length }) => sum + length, 0));
    let at = 0;
    for (const [index, member] of this.members.entries()) {
      for (const point of this.pointsFor(member)) all[at++] = point * count + index;
    }
    all.sort();
    const shares = this.members.map(() => 0);
    let previous = Math.floor((all.at(-1) ?? 0) / count) - RING_SIZE;
    for (const entry of all) {
      const index = entry % count;
      const point = (entry - index) / count;
      (shares[index] as number) += (point - previous) / RING_SIZE;
      previous = point;
    }
    return shares;
  }

  private pointsFor(member: Member): Uint32Array {
    return this.points.get(keyOf(member)) as Uint32Array;
  }
}

const keyOf = ({ name, weight }: RingMember): string => `${weight} ${name}`;

function distanceToNext(points: Uint32Array, position: number): number {
  let low = 0;
  for (let high = points.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if ((points[middle] as number) < position) low = middle + 1;
    else high = middle;
  }
  return (points[low] ?? (points[0] as number) + RING_SIZE) - position;
}

import type { Member__Output } from '../../../protocol/generated/idmint/v1/Member';
import { html, type Markup } from '../markup';

/**
 * The members get these colours in turn.
 * Each differs clearly from its neighbours, on the light and the dark background.
 */
const COLOURS = ['#14a085', '#4f7df0', '#e69f28', '#a368e0', '#3fb4dc', '#e0709a', '#8aab32'];
/** The gap between two arcs, in hundredths of the ring. */
const ARC_GAP = 0.6;

/** A dot in the member's colour. A missing member comes after those on the ring, and gets an empty one. */
export function swatchOf(index: number, count: number): Markup {
  const dot = index < count && html`<circle cx="1" cy="1" r="1" fill="${colourOf(index, count)}"/>`;
  return html`<svg class="swatch" viewBox="0 0 2 2" aria-hidden="true">${dot}</svg>`;
}

/** Draws each member's share as one arc, although it consists of thousands of small pieces. */
export function ringOf(members: readonly Member__Output[]): Markup {
  let start = 0;
  const arcs = members.map(({ name, share }, i) => {
    const length = share * 100;
    const gap = members.length > 1 ? Math.min(ARC_GAP, length / 4) : 0;
    const offset = -start;
    start += length;
    return html`<circle cx="50" cy="50" r="42" pathLength="100" stroke="${colourOf(i, members.length)}"
  stroke-dasharray="${(length - gap).toFixed(2)} 100"
  stroke-dashoffset="${offset.toFixed(2)}"><title>${name}</title></circle>`;
  });
  return html`<svg class="ring" viewBox="0 0 100 100" role="img" aria-label="The ring, by each member's share">
<g transform="rotate(-90 50 50)">${arcs}</g>
<text class="count" x="50" y="52">${members.length}</text>
<text x="50" y="63">${members.length === 1 ? 'member' : 'members'}</text>
</svg>`;
}

/** The last arc touches the first, so it never gets the same colour. */
function colourOf(index: number, count: number): string | undefined {
  const turn = index % COLOURS.length;
  return COLOURS[turn === 0 && index > 0 && index === count - 1 ? 1 : turn];
}

const { closedLoop } = require('./closed-loop');

const MAX_IDS = 40_000_000;

/** Times `call`, which resolves with one ID or with a list of them, and then checks that all were positive and distinct. */
function distinctIds(callers, call, List) {
  const seen = new List(MAX_IDS);
  return async (request) => {
    let size = 0;
    const result = await closedLoop({ callers, ...request }, call, (answer) => {
      if (!Array.isArray(answer)) {
        seen[size++] = answer;
        return 1;
      }
      for (const id of answer) seen[size++] = id;
      return answer.length;
    });
    const sorted = seen.subarray(0, size).sort();
    if (size > MAX_IDS || !sorted.every((id, i) => id > (i === 0 ? 0 : sorted[i - 1]))) {
      throw new Error('an ID was repeated, or was no ID');
    }
    return result;
  };
}

module.exports = { distinctIds };

// Preloaded into a cluster node, so that a benchmark can tell what the journal and the tally cost.
const { IdNode } = require('../../dist/node/id-node');

const { create } = IdNode;
IdNode.create = (options) => create({ ...options, local: undefined });

// One contender's load, in a process of its own so that no contender warms or slows another's code.
const loads = {
  ...require('./callers'),
  ...require('./in-process'),
  ...require('./interfaces'),
  ...require('./many-counters'),
  ...require('./scopes').loads,
};

const [name, settings] = process.argv.slice(2);
const ready = loads[name](JSON.parse(settings));

process.on('message', async (request) => process.send(await (await ready)(request)));
process.on('disconnect', () => process.exit());

/** A decoded ID as 0.1.0 gave it: with the same moment, but always in UTC. */
export const inUtc = <T extends { time?: string }>(fields: T) =>
  fields.time ? { ...fields, time: new Date(fields.time).toISOString() } : fields;

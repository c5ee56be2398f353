// Stands in for `http2` in the bundle. The server library only asks whether a request is of this class. Ours never is,
// and loading the real module would slow every start.
export class Http2ServerRequest {}
export const constants = {};

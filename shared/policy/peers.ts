export const PEERS = ["reloader", "wave"] as const;
export type Peer = (typeof PEERS)[number];

export const RELOADER = "reloader.stakater.com";

/** The annotations that Reloader lets an installation rename, by the name of the flag that does it. */
export const RENAMEABLE = {
  autoAnnotation: `${RELOADER}/auto`,
  configmapAutoAnnotation: `configmap.${RELOADER}/auto`,
  secretAutoAnnotation: `secret.${RELOADER}/auto`,
  configmapAnnotation: `configmap.${RELOADER}/reload`,
  secretAnnotation: `secret.${RELOADER}/reload`,
  autoSearchAnnotation: `${RELOADER}/search`,
  searchMatchAnnotation: `${RELOADER}/match`,
  ignoreAnnotation: `${RELOADER}/ignore`,
  pauseDeploymentAnnotation: `deployment.${RELOADER}/pause-period`,
  pauseDeploymentTimeAnnotation: `deployment.${RELOADER}/paused-at`,
};
type Renameable = keyof typeof RENAMEABLE;

export interface CompatOptions extends Partial<Record<Renameable, string>> {
  /** Whose annotations are read. All, unless set. */
  compat?: readonly Peer[] | undefined;
}

export function reads({ compat = PEERS }: CompatOptions, peer: Peer): boolean {
  return compat.includes(peer);
}

export function keyOf(options: CompatOptions, name: Renameable): string {
  return options[name] ?? RENAMEABLE[name];
}

/** The tool that an annotation is meant for, if it is a peer's. */
export function peerOf(options: CompatOptions, key: string): Peer | undefined {
  if (key.startsWith("wave.pusher.com/")) return "wave";
  const renamed = Object.keys(RENAMEABLE).some((name) => options[name as Renameable] === key);
  return renamed || key.includes(`${RELOADER}/`) ? "reloader" : undefined;
}

import { isNamespaceName, isObjectName } from "../kube/resources.ts";
import { SOURCE_KINDS } from "../sources/source.ts";
import { quote } from "./annotations.ts";
import { type Annotated, commaList, noSettings, type PeerSettings } from "./peer-settings.ts";

export const WAVE = "wave.pusher.com";
export const WAVE_OPT_IN = `${WAVE}/update-on-config-change`;

export function waveSettings({ own, namespace }: Annotated): PeerSettings {
  const asked = noSettings();
  if (own[WAVE_OPT_IN] !== "true") return asked;
  asked.heeded.push(WAVE_OPT_IN);
  for (const kind of SOURCE_KINDS) {
    const place = `${WAVE}/extra-${kind.toLowerCase()}s`;
    asked.referenced.push(kind);
    asked.heeded.push(place);
    for (const entry of commaList(own[place])) {
      const [name = "", from = namespace, ...more] = entry.split("/").reverse();
      if (more.length === 0 && isObjectName(name) && (from === namespace || isNamespaceName(from)))
        asked.named.push({ kind, name, place, ...(from !== namespace && { from }) });
      else
        asked.mistakes.push(
          `${place}: ${quote(entry)} is skipped. Write NAME or NAMESPACE/NAME, separated by commas.`,
        );
    }
  }
  return asked;
}

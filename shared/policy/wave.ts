import { quote } from "./annotations.ts";
import { isNamespaceName, isObjectName } from "../kube/resources.ts";
import { SOURCE_KINDS } from "../sources/source.ts";
import { type Annotated, commaList, noWishes, type Wishes } from "./peer-settings.ts";

export const WAVE = "wave.pusher.com";
export const WAVE_OPT_IN = `${WAVE}/update-on-config-change`;

export function waveWishes({ own, namespace }: Annotated): Wishes {
  const wishes = noWishes();
  if (own[WAVE_OPT_IN] !== "true") return wishes;
  wishes.heeded.push(WAVE_OPT_IN);
  for (const kind of SOURCE_KINDS) {
    const place = `${WAVE}/extra-${kind.toLowerCase()}s`;
    wishes.referenced.push(kind);
    wishes.heeded.push(place);
    for (const entry of commaList(own[place])) {
      const [name = "", from = namespace, ...more] = entry.split("/").reverse();
      if (more.length === 0 && isObjectName(name) && (from === namespace || isNamespaceName(from)))
        wishes.named.push({ kind, name, place, ...(from !== namespace && { from }) });
      else
        wishes.mistakes.push(
          `${place}: ${quote(entry)} is skipped. Write NAME or NAMESPACE/NAME, separated by commas.`,
        );
    }
  }
  return wishes;
}

/** Where each certificate of the bundle came from, and when those that have left their source go. These functions take the time. */
import * as z from "zod/mini";
import { tryParseJson } from "../support/json.js";
import type { Bundle, Certificate } from "./bundle.js";
import type { TrustSettings } from "./settings.js";

export const PUBLIC_ROOTS = "publicRoots";

/** `from` names its sources. One that has `left` them all stays `until` the overlap ends, or it expires. */
export type Member = { certificate: Certificate; from: string[]; left?: Date; until?: Date };

const date = z.iso.datetime();

/** It is a stored format, so it only ever grows. Each digest is a certificate's SHA-256. */
const stored = z.object({
  sources: z.record(z.string(), z.array(z.string())),
  leaving: z.record(z.string(), z.object({ left: date, until: date })),
});

export function isPublic({ from }: Member): boolean {
  return from.length > 0 && from.every((source) => source === PUBLIC_ROOTS);
}

/** With no text that says otherwise, each is from a source that is not known. */
export function membersIn({ certificates }: Bundle, text: string | undefined): Member[] {
  const known = stored.safeParse(tryParseJson(text ?? "")).data;
  const sources = Object.entries(known?.sources ?? { source: certificates.map(({ digest }) => digest) }).map(
    ([name, digests]) => ({ name, digests: new Set(digests) }),
  );
  return certificates.map((certificate) => {
    const dates = known?.leaving[certificate.digest];
    const from = sources.filter(({ digests }) => digests.has(certificate.digest)).map(({ name }) => name);
    return { certificate, from, ...(dates && { left: new Date(dates.left), until: new Date(dates.until) }) };
  });
}

export function membersText(members: readonly Member[]): string {
  const sorted = members.toSorted((a, b) => (a.certificate.digest < b.certificate.digest ? -1 : 1));
  const names = [...new Set(sorted.flatMap(({ from }) => from))].sort();
  const digestsFrom = (name: string) =>
    sorted.filter(({ from }) => from.includes(name)).map(({ certificate }) => certificate.digest);
  return JSON.stringify({
    sources: Object.fromEntries(names.map((name) => [name, digestsFrom(name)])),
    leaving: Object.fromEntries(
      sorted.flatMap(({ certificate, left, until }) => (left ? [[certificate.digest, { left, until }]] : [])),
    ),
  });
}

/** What the bundle holds, given what the sources have now and what it held. One that came from no source gets no overlap. */
export function nextMembers(
  fresh: readonly Member[],
  last: readonly Member[],
  settings: TrustSettings,
  now: number,
): Member[] {
  const { overlap, distrust, dropExpired, dropNonCa } = settings;
  const present = new Set(fresh.map(({ certificate }) => certificate.digest));
  const leaving = last
    .filter(({ certificate, from }) => from.length > 0 && !present.has(certificate.digest))
    .map(({ left = new Date(now), ...member }) => ({
      ...member,
      left,
      until: new Date(Math.min(left.getTime() + overlap, member.certificate.expires.getTime())),
    }))
    .filter(({ until }) => overlap > 0 && until.getTime() > now);
  return [...fresh, ...leaving].filter(
    ({ certificate: { digest, expires, isCa } }) =>
      !distrust.includes(digest) && (isCa || !dropNonCa) && !(dropExpired && expires.getTime() <= now),
  );
}

/** When time alone next changes the bundle. */
export function nextChange(members: readonly Member[], { dropExpired }: TrustSettings): Date | undefined {
  const times = members.flatMap(
    ({ until, certificate }) => until ?? (dropExpired ? certificate.expires : []),
  );
  return times.length > 0 ? new Date(Math.min(...times.map(Number))) : undefined;
}

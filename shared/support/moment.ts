/** A date or a time as people type it. */

const YEAR_FIRST =
  /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:(?:T|\s+)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?)?\s*(?:Z|UTC|GMT|([+-]\d\d):?(\d\d)?(?:\s+UTC)?)?$/i;

/** In milliseconds, or why the text is none. A date means its first moment, and a time with no zone is in UTC. */
export function readMoment(text: string): number | { problem: string } {
  const parts = YEAR_FIRST.exec(text.trim());
  if (!parts) {
    const isAmbiguous = /^\d\d?[-/.]\d\d?[-/.]\d+/.test(text.trim());
    const cause = isAmbiguous ? "is ambiguous, since the day or the month may come first" : "is not a date";
    return { problem: `${cause}; write it as 2027-03-01, or as 2027-03-01T18:00:00Z` };
  }
  const [year, ...rest] = parts.slice(1, 7).map((part = "") => part.padStart(2, "0"));
  const [month, day, hour, minute, second] = rest;
  const typed = `${year}-${month}-${day}T${hour}:${minute}:${second}`;
  const time = Date.parse(`${typed}${parts[7] ?? "+00"}:${parts[8] ?? "00"}`);
  // A day such as 30 February would otherwise pass for one in March.
  const exists = !Number.isNaN(time) && new Date(`${typed}Z`).toISOString().startsWith(typed);
  return exists ? time : { problem: "is a day or a time that does not exist" };
}

/** In UTC, and only the date if it is midnight. */
export function momentText(time: number): string {
  return new Date(time).toISOString().replace(".000", "").replace("T00:00:00Z", "");
}

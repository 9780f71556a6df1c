import * as z from "zod/mini";
import { BUNDLE_FOLDER, DEFAULT_MOUNT_PATH, isWithin, MERGED_FOLDER } from "./layout.js";

function problemWith(path: string): string | undefined {
  if (!path.startsWith("/")) return "must be an absolute path";
  if (path === "/") return "may not be /";
  if (
    path
      .split("/")
      .slice(1)
      .some((part) => /^\.{0,2}$/.test(part))
  ) {
    return "must be canonical: no ., .., // or trailing slash";
  }
  if (/\p{Cc}/u.test(path)) return "may not hold control characters";
  const reserved = [MERGED_FOLDER, BUNDLE_FOLDER].find((folder) => isWithin(path, folder));
  return reserved && `may not be ${reserved} or lie under it, since the installer uses that folder`;
}

/** Unset or empty means the default. */
export const mountPath = z.pipe(
  z.optional(
    z.string().check(
      z.superRefine((path, context) => {
        const message = path && problemWith(path);
        if (message) context.addIssue({ code: "custom", message, input: path });
      }),
    ),
  ),
  z.transform((path) => path || DEFAULT_MOUNT_PATH),
);

import { Admitter } from "../../../shared/engine/admitter.js";
import { readReview, reviewAnswer } from "../../../shared/events/review.js";
import type { AdmissionDefinition } from "../../../shared/rules/admission.js";
import { InputError } from "../../../shared/support/errors.js";
import { type ConnectOptions, connectAndLoad } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { printAdmission, printJson } from "../render.js";
import { namesAFile, readBodyFile } from "../subject.js";

/** `invoke`, for an admission function. */
export async function admit(
  definition: AdmissionDefinition,
  subject: string,
  options: ConnectOptions & OutputOptions,
): Promise<void> {
  if (!namesAFile(subject))
    throw new InputError(`${definition.name} takes a file that holds an AdmissionReview, not KIND/NAME`);
  const review = readReview(await readBodyFile(subject));
  const admission = await new Admitter(definition, await connectAndLoad(options)).admit(review.pod);
  if (options.output === "json") printJson(reviewAnswer(review.uid, admission));
  else printAdmission(definition.name, admission);
  process.exitCode = "deny" in admission ? 1 : 0;
}

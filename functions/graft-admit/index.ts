import { admittedKinds, graftSettings } from "../../shared/admission/settings.js";
import { defineAdmission } from "../../shared/rules/admission.js";

/** The webhook through which Grafts with `at: both` or `at: admission` change an object on its way in. It never denies. */
export const graftAdmit = defineAdmission({
  name: "graft-admit",
  settings: graftSettings,
  concerns: () => false,
  admitsGrafts: (settings) => admittedKinds(settings).length > 0,
});

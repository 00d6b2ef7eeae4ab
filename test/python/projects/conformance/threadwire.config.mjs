export { default } from "../../../engines/conformance/rules.mjs";

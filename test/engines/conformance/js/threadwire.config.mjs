export { default } from "../rules.mjs";

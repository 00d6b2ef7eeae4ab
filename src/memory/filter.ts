import { isDeepStrictEqual as equal } from "node:util";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";
import { operandOf } from "./plain.ts";

const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d/;

/** A date is stored as its ISO text, and is compared as its time, as the date itself would be. */
const numberOf = (value: unknown) =>
  typeof value === "string" && ISO_TIME.test(value) ? Date.parse(value) : Number(value);
const isAmong = (value: unknown, list: unknown) =>
  Array.isArray(list) && list.some((each) => equal(value, operandOf(each)));

const OPERATORS: Record<string, (value: unknown, operand: unknown) => boolean> = {
  $eq: equal,
  $ne: (value, operand) => !equal(value, operand),
  $gt: (value, operand) => numberOf(value) > numberOf(operand),
  $gte: (value, operand) => numberOf(value) >= numberOf(operand),
  $lt: (value, operand) => numberOf(value) < numberOf(operand),
  $lte: (value, operand) => numberOf(value) <= numberOf(operand),
  $in: isAmong,
  $nin: (value, operand) => !isAmong(value, operand),
};

/** Whether each field that the filter names equals its value there, or passes all of its operators. */
export function passes(value: Fields, filter: Fields): boolean {
  return Object.entries(filter).every(([field, wanted]) => {
    const found = Object.hasOwn(value, field) ? value[field] : undefined;
    if (!isFields(wanted) || Object.keys(wanted).some((name) => !Object.hasOwn(OPERATORS, name)))
      return equal(found, operandOf(wanted));
    return Object.entries(wanted).every(([name, operand]) => OPERATORS[name]!(found, operandOf(operand)));
  });
}

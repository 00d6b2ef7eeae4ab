import { isDeepStrictEqual as equal } from "node:util";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";

const isAmong = (value: unknown, list: unknown) => Array.isArray(list) && list.some((each) => equal(value, each));

const OPERATORS: Record<string, (value: unknown, operand: unknown) => boolean> = {
  $eq: equal,
  $ne: (value, operand) => !equal(value, operand),
  $gt: (value, operand) => Number(value) > Number(operand),
  $gte: (value, operand) => Number(value) >= Number(operand),
  $lt: (value, operand) => Number(value) < Number(operand),
  $lte: (value, operand) => Number(value) <= Number(operand),
  $in: isAmong,
  $nin: (value, operand) => !isAmong(value, operand),
};

/** Whether each field that the filter names equals its value there, or passes all of its operators. */
export function passes(value: Fields, filter: Fields): boolean {
  return Object.entries(filter).every(([field, wanted]) => {
    const found = Object.hasOwn(value, field) ? value[field] : undefined;
    if (!isFields(wanted) || Object.keys(wanted).some((name) => !Object.hasOwn(OPERATORS, name)))
      return equal(found, wanted);
    return Object.entries(wanted).every(([name, operand]) => OPERATORS[name]!(found, operand));
  });
}

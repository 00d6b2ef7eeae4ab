import { onBothStores } from "../support/stores.ts";
import { memoryContract } from "./contract.ts";

onBothStores("the memory contract", ({ open }) => memoryContract(open));

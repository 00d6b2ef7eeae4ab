import { onBothStores } from "../support/stores.ts";
import { storeContract } from "./contract.ts";

onBothStores("the store contract", ({ open }) => storeContract(open));

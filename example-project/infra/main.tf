resource "aws_s3_bucket" "receipts" {
  bucket = "teashop-receipts"
}
